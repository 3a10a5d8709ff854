"""All that the station shows has a translation, and nothing stored or sent changes with it."""

import io
import re

import pytest
from babel.messages.pofile import read_po
from jinja2 import Environment, nodes
from pypdf import PdfReader

from smearscope.translation.extraction import PACKAGE, messages
from smearscope.translation.translator import ENGLISH, FOLDER, languages, translator
from testkit.station import ORIGIN, text_of

STATION = PACKAGE / "station"
NAMES = (  # of products, keys and headers
    r"Smearscope|Micro-Manager|Prior ProScan|Sangaboard|Content-Type"
    r"|Arrow\w+|Page(Up|Down)|Enter|Space|Digit"
)
COMPOSED = {
    "No AFB seen (WHO/IUATLD)": "Aucun BAAR observé (OMS/UICTMR)",
    "AFB 2+ (CDC)": "BAAR 2+ (CDC)",
    "Scanty: 3 AFB in 300 fields, or 1 per 100 fields; 2 more outside them (WHO/IUATLD)": (
        "Rares BAAR : 3 BAAR sur 300 champs, soit 1 pour 100 champs; 2 de plus hors de ces champs "
        "(OMS/UICTMR)"
    ),
    "7 of 20 fields were over-exposed. 9 of 20 fields could not be focused.": (
        "7 champs sur 20 étaient surexposés. 9 champs sur 20 n\u2019ont pas pu être mis au point."
    ),
    # A value that is not marked for translation stays as it was typed.
    "Put slide negative on the stage.": "Posez la lame negative sur la platine.",
    "Read by eye, by Dr. A. Roy.": "Lecture à l\u2019œil, par Dr. A. Roy.",
    "Loading\n" + "a, " * 600: "Chargement\n" + "a, " * 600,
    "Words of a plug-in. Switch the lamp on.": "Words of a plug-in. Allumez la lampe.",
}


def plain(text):
    return text.replace("\xa0", " ")


@pytest.mark.parametrize("language", sorted(languages().keys() - {ENGLISH}))
def test_every_message_is_translated_with_its_values_and_markup(language):
    with (FOLDER / f"{language}.po").open("rb") as file:
        catalogue = read_po(file)
    wanted, found = [each for each in messages() if each.id], translator(language).messages
    missing = [e.id for e in wanted if e.id not in catalogue or e.id not in found]
    assert missing == [], f"Run `python -m smearscope.translation.extraction {language}`."
    for each in wanted:
        marks = (
            sorted(re.findall(r"\{\d+|%\(\w+\)s|%%|<[^>]+>", text))
            for text in (each.id, found[each.id])
        )
        assert next(marks) == next(marks), each.id


def unmarked(node):
    """Yield the words of a template that do not go through gettext."""
    if isinstance(node, nodes.Call) and getattr(node.node, "name", "") in ("_", "gettext"):
        return
    if isinstance(node, nodes.Const) and re.match(r"['\"][A-Z][a-z]", repr(node.value)):
        yield node.value
    for child in node.iter_child_nodes():
        yield from unmarked(child)


def test_no_template_or_script_has_words_that_are_not_marked():
    found, jinja = [], Environment(extensions=["jinja2.ext.i18n"])
    for file in STATION.glob("templates/*.html"):
        tree = jinja.parse(file.read_text("utf-8"))
        html = " ".join(each.data for each in tree.find_all(nodes.TemplateData))
        labels = re.findall(r'\b(?:alt|aria-label|placeholder|title)="([^"]*)"', html)
        text = re.sub(r"<code>.*?</code>|<[^>]*>|&\w+;", " ", html)
        found += [(file.name, each) for each in (*unmarked(tree), *labels, *text.split())]
    for file in STATION.glob("static/*.js"):
        code = re.sub(r'(^| )// .*|_\("[^"]*"', "", file.read_text("utf-8"), flags=re.M)
        texts = re.findall(r'["`] ?([A-Z][a-z][^"`$]*)', code)
        found += [(file.name, each) for each in texts if each != "The microscope is starting."]
    assert [each for each in found if re.search("[A-Za-z]{3}", re.sub(NAMES, "", each[1]))] == []


@pytest.mark.parametrize("english", COMPOSED, ids=lambda text: text[:20])
def test_composed_text_is_translated(english):
    assert plain(translator("fr")(english)) == COMPOSED[english]
    assert translator(ENGLISH)(english) == english


def test_the_scripts_translate_as_the_station_does(lab, page):
    def answer(route):
        reply = lab.stranger(**{"Accept-Language": "fr-SN,en;q=0.8"}).get(route.request.url)
        route.fulfill(body=reply.content, content_type=reply.headers["content-type"])

    lab.person("administrator", password="seven quiet lenses")
    page.route("**/*", answer)
    page.goto(f"{ORIGIN}/sign-in")
    assert page.title() == "Se connecter · Smearscope"
    script = "async (texts) => { const { _ } = await import('/static/translate.js');"
    found = page.evaluate(script + "return texts.map((each) => _(each)); }", list(COMPOSED))
    assert list(map(plain, found)) == list(COMPOSED.values())


def test_a_person_reads_french_and_the_record_stays_english(lab):
    client, other = lab.reviewer, lab.person("technician")
    assert client.put("/api/me/language", json={"language": "xx"}).status_code == 422
    client.put("/api/me/language", json={"language": "fr"}).raise_for_status()
    slide = lab.scan("A")
    slide.send("PUT", "/details", specimen={"family_name": "Patient ID", "sex": "female"})
    signed = slide.sign(comment="No AFB seen")
    assert signed["wording"] == "No AFB seen (WHO/IUATLD)"
    assert client.get(f"{slide.url}/report.hl7").text == other.get(f"{slide.url}/report.hl7").text
    assert "Aucun BAAR observé" in client.get(f"/slides/{slide.id}").text
    assert "Aucun BAAR" not in other.get(f"/slides/{slide.id}").text
    report = text_of(client.get(f"{slide.url}/report.pdf"))
    for words in ("Aucun BAAR observé (OMS/UICTMR)", "féminin", "modèle de langage"):
        assert words in report
    assert "Patient Patient ID" in report and "\nNo AFB seen\n" in report  # as they were typed
    study = client.post("/api/validation.pdf", content="slide_id,reader,xpert\nnegative,2+,neg")
    text = PdfReader(io.BytesIO(study.content)).pages[0].extract_text()
    assert "Spécificité" in text and re.search(r"\nnegative .*2\+ négatif", text)


def test_no_script_hides_the_translator_behind_a_parameter():
    scripts = list((FOLDER.parent / "station" / "static").glob("*.js"))
    hiding = re.compile(r"[(,] ?_ ?(,[\w, ]*)?\) =>|\b_ =>")
    assert scripts and [e.name for e in scripts if hiding.search(e.read_text("utf-8"))] == []
