"""`train` and `evaluate`, for a laboratory's own labelled images."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option

from smearscope.analysis.bacilli.methods import (
    Method,
    ObjectClassifier,
    PixelClassifier,
    Rule,
    Selection,
)
from smearscope.cli.options import AsJson, ChosenMethod, Model, PixelSize
from smearscope.cli.terminal import ProgressBars
from smearscope.errors import InputError, SmearscopeError

Labelled = Annotated[Path, Argument(help="Images with boxes.csv, Pascal VOC, COCO or YOLO labels.")]
Classes = Annotated[
    list[str] | None,
    Option("--class", help="NAME=single, cluster, unsure or artefact. May be repeated."),
]


def train(
    folder: Labelled,
    out: Annotated[
        Path,
        Option(
            help="The model file to write, ending in .onnx for `network` and otherwise in .json."
        ),
    ],
    method: Annotated[Method, Option()] = "network",
    um_per_px: PixelSize = None,
    validation: Annotated[
        Path | None, Option(help="Labelled images to calibrate on. By default, groups held out.")
    ] = None,
    negatives: Annotated[
        list[Path] | None, Option(help="A folder of images with no AFB. May be repeated.")
    ] = None,
    classes: Classes = None,
    steps: Annotated[int, Option(min=20, max=1_000_000, help="Batches to train on.")] = 16_000,
    batch_size: Annotated[int, Option(min=8, max=512, help="For network: crops in a batch.")] = 32,
    seed: Annotated[int, Option(min=0)] = 0,
    screen: Annotated[
        bool, Option("--screen", help="Train the network that ranks places through a dry lens.")
    ] = False,
    pixel_classifier: Annotated[
        list[str] | None,
        Option(help="For khutlang: bayes, linear, logistic or quadratic. May be repeated."),
    ] = None,
    combine: Annotated[Rule | None, Option(help="For khutlang.")] = None,
    selection: Annotated[Selection | None, Option(help="For khutlang.")] = None,
    classifier: Annotated[ObjectClassifier | None, Option(help="For khutlang.")] = None,
) -> None:
    """Train a bacillus detector, and evaluate it on held-out images."""
    # Threads that spin make training many times slower on a computer with other work to do.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    with train_extra():
        from smearscope.analysis.training import (
            evaluation,
            examples,
            labels,
            model_file,
            preparation,
            screen_net,
        )
        from smearscope.analysis.training.published.khutlang import Choices
    from smearscope.analysis.bacilli.detector import Detector
    from smearscope.analysis.images import gather
    from smearscope.scope.simulation import generated_fields

    if out.suffix != (suffix := ".onnx" if method == "network" else ".json") or out.is_dir():
        raise InputError(f"--out {out}: give the name of a file ending in {suffix}")
    if unknown := set(pixel_classifier or ()) - set(get_args(PixelClassifier)):
        raise InputError(f"--pixel-classifier {unknown.pop()}: there is no such classifier")
    given: dict[str, Any] = {"pixel_classifiers": tuple(pixel_classifier or ()), "rule": combine}
    given |= {"selection": selection, "classifier": classifier}
    if any(given.values()) and method != "khutlang":
        raise InputError("Classifiers and features are chosen only with --method khutlang.")
    if screen and (method != "network" or validation):
        raise InputError("--screen takes neither --method nor --validation.")
    choices = Choices(**{key: value for key, value in given.items() if value})
    images = labels.read_labelled(folder, um_per_px, _parse(classes))
    if validation:
        held_out = labels.read_labelled(validation, um_per_px, _parse(classes))
        if {each.file.resolve() for each in images} & {each.file.resolve() for each in held_out}:
            raise InputError("--validation holds images that are also to be trained on")
    elif not screen:
        images, held_out = labels.split(images)
    clean = gather(negatives) if negatives else []
    out.parent.mkdir(parents=True, exist_ok=True)
    count = model_file.generated_count(method, steps)
    generated = (examples.from_points(**vars(each)) for each in generated_fields(count, seed))
    with ProgressBars() as shown:
        sets = preparation.prepare(images, clean, um_per_px, generated, count, shown.progress)
        if screen:
            screen_net.write_model(sets, steps, batch_size, seed, out, shown.progress)
            print(f"Screening model: {out}, from {len(images)} images.")
            return
        model_file.write_model(
            method, sets, held_out, choices, steps, seed, out, shown.progress, batch_size
        )
        report = out.with_suffix(".validation")
        summary = evaluation.evaluate(Detector(out), held_out, report, shown.progress)
    print(f"Model: {out}, from {len(images)} images. On the images that calibrated it:")
    _show(summary, report)


def evaluate(
    folder: Labelled,
    out: Annotated[Path, Option(help="A folder for the figures, the plot and the worst errors.")],
    um_per_px: PixelSize = None,
    method: ChosenMethod = None,
    model: Model = None,
    classes: Classes = None,
    as_json: AsJson = False,
) -> None:
    """Measure a detector against labelled images."""
    from smearscope.analysis.bacilli.detector import Detector
    from smearscope.analysis.training import evaluation, labels

    images = labels.read_labelled(folder, um_per_px, _parse(classes))
    with ProgressBars() as shown:
        summary = evaluation.evaluate(Detector(model, method=method), images, out, shown.progress)
    if as_json:
        print(json.dumps(summary))
    else:
        _show(summary, out)


def _show(summary: dict[str, Any], out: Path) -> None:
    print(f"{summary['singles']} boxed single bacilli in {summary['images']} images")
    for name, figure in summary["figures"].items():
        low, high = figure["interval_95"]
        print(f"  {name:15} {figure['value']:.3f}  ({low:.3f} to {high:.3f})")
    print(f"95% intervals, by resampling {summary['resampled']}. Plot and worst errors: {out}")


def _parse(classes: list[str] | None) -> dict[str, str]:
    from smearscope.analysis.training.labels import LABELS

    pairs = [each.rpartition("=") for each in classes or []]
    for name, equals, label in pairs:
        if not name or label not in LABELS:
            raise InputError(f"--class {name}{equals}{label}: write NAME={'|'.join(LABELS)}")
    return {name: label for name, _, label in pairs}


@contextmanager
def train_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SmearscopeError(
            f"This command needs {error.name}. Install Smearscope with its `train` extra."
        ) from error
