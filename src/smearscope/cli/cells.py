"""`cells`: segmenting, classifying and training on pictures of single blood cells."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from typer import Argument, Option

from smearscope.analysis.cells.methods import Classifier, Segmentation
from smearscope.cli import atlas
from smearscope.cli.models import train_extra
from smearscope.cli.options import AsJson, refuse_image_name
from smearscope.cli.terminal import ProgressBars, print_error
from smearscope.errors import InputError

if TYPE_CHECKING:
    from smearscope.analysis.cells.cell import Cell

Outcome = TypeVar("Outcome")
Pictures = Annotated[
    Path, Argument(help="Images with a cell in the middle of each. Subfolders count.")
]
Scale = Annotated[float | None, Option(min=0.01, max=2, help="For textons. By default, 0.1.")]


def make_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, help="Work on pictures of single blood cells.")
    for command in (segment, classify, train, train_outliner, atlas.propose, atlas.export):
        app.command()(command)
    return app


def segment(
    folder: Pictures,
    out: Annotated[Path, Option(help="A folder for the masks: 0, 128 cytoplasm, 255 nucleus.")],
    method: Annotated[Segmentation, Option()] = "network",
) -> None:
    """Outline the nucleus and the cytoplasm of each image's central cell."""
    from smearscope.analysis.cells import segmentation
    from smearscope.analysis.images import encode, loaded

    images, masks = _Images(folder, out), dict[str, Path]()
    for file in images.files:
        name = images.name(file).with_suffix(".png")
        if (other := masks.setdefault(str(name).casefold(), file)) != file:
            raise InputError(f"{other} and {file} would both give {out / name}; rename one")
    if out.resolve() == images.root.resolve():
        raise InputError(
            f"--out {out}: the masks would lie among the images, and may overwrite them"
        )

    def outline(file: Path) -> tuple[bytes, bool]:
        with loaded(file) as pixels:
            mask = segmentation.segment(segmentation.blank_outside_smear(pixels), method)
            return encode(segmentation.MASK_LEVELS[mask], ".png"), not mask.any()

    empty = 0
    for file, (png, is_empty) in images.map("Outlining cells", outline):
        (target := out / images.name(file).with_suffix(".png")).parent.mkdir(
            parents=True, exist_ok=True
        )
        target.write_bytes(png)
        empty += is_empty
    images.finish(f"masks, of which {empty} show no cell: {out}")


def classify(
    folder: Pictures,
    out: Annotated[Path, Option(help="The CSV file to write.")],
    model: Annotated[Path | None, Option(help="A model from `cells train`.")] = None,
    method: Annotated[
        Classifier | None, Option(help="Which shipped model. By default, network.")
    ] = None,
    um_per_px: Scale = None,
) -> None:
    """Name each image's central cell."""
    from smearscope.analysis.cells.classifier import CellClassifier, shipped_classifier, vote
    from smearscope.analysis.cells.segmentation import cells_in
    from smearscope.analysis.tables import inert_path, inert_text, write_table

    refuse_image_name(out)
    images = _Images(folder)
    classifier = CellClassifier(model) if model else shipped_classifier(method or "network")
    known, labels, cases = classifier.model, Counter[str](), defaultdict(list)
    if method not in (None, known.method):
        raise InputError(f"{model}: a model for the method {known.method}, and not for {method}")

    def rows() -> Iterator[tuple[str, ...]]:
        for file, verdict in images.map(
            "Classifying", lambda f: classifier(cells_in(f, known.tissue, um_per_px))
        ):
            labels[verdict.label] += 1
            cases[file.parent].append(verdict.probabilities)
            likeliest = known.classes[verdict.probabilities.argmax()] if verdict.score else ""
            name = inert_path(images.name(file).as_posix())
            yield name, inert_text(verdict.label), f"{verdict.score:.4f}", inert_text(likeliest)

    write_table(out, ("image", "label", "score", "likeliest"), rows())
    for case, probabilities in cases.items() if known.of_cases else ():
        winner, share = vote(probabilities)
        print(
            f"{case}: {known.classes[winner]} has {share:.0%} of {len(probabilities)} votes. This "
            "is no diagnosis."
        )
    images.finish(f"images ({', '.join(f'{n} {name}' for name, n in labels.most_common())}): {out}")


def train(
    folders: Annotated[list[Path], Argument(help="Each holds CLASS/image or CLASS/PATIENT/image.")],
    out: Annotated[Path, Option(help="The model file to write.")],
    method: Annotated[Classifier, Option()] = "network",
    steps: Annotated[
        int, Option(min=0, max=10**6, help="Batches with which to train the whole network.")
    ] = 0,
    afresh: Annotated[
        bool, Option("--afresh", help="Do not start from the shipped network.")
    ] = False,
    backbone: Annotated[
        Path | None, Option(help="Start from these weights of timm's convnext_femto.")
    ] = None,
    hold_back: Annotated[
        bool, Option("--hold-back", help="Keep a fifth of the patients out of the model.")
    ] = False,
    generated: Annotated[
        int, Option(min=0, max=10_000, help="Add so many simulated leukocytes.")
    ] = 0,
    folds: Annotated[
        int | None, Option(min=0, max=20, help="By default 5, or none with --steps.")
    ] = None,
    um_per_px: Scale = None,
    seed: Annotated[int, Option(min=0, max=10**9)] = 0,
    as_json: AsJson = False,
) -> None:
    """Train a classifier on your own classes, and cross-validate it by patient."""
    import numpy as np

    from smearscope.analysis.cells.cell import crop_cell
    from smearscope.analysis.training.cells.classifier import Recipe, Trainer, split
    from smearscope.analysis.training.cells.examples import read_examples
    from smearscope.analysis.workers import open_workers
    from smearscope.atomic_files import write_whole

    refuse_image_name(out, "model")
    if ((afresh or backbone) and not steps) or (steps and method != "network"):
        raise InputError("--steps is for the network, and --afresh and --backbone need it.")
    if afresh and backbone:
        raise InputError("Give --afresh or --backbone, and not both.")
    with train_extra(), open_workers() as workers, ProgressBars() as shown:
        examples = read_examples(folders, um_per_px, workers, shown.progress)
        examples = examples.with_generated(_generated(generated, seed, crop_cell))
        if hold_back and examples.fewest_cases < 5:
            raise InputError("--hold-back needs five patients of each class.")
        chosen = split(examples, 5)[0][0] if hold_back else np.arange(len(examples.cells))
        recipe = Recipe(method, steps, afresh, seed, backbone)
        trainer = Trainer(examples, recipe, workers, shown.progress)
        write_whole(out, trainer.fit(chosen)[0].model_dump_json().encode())
        figures = trainer.cross_validate(5 * (not steps) if folds is None else folds)
    used = len(chosen) - examples.generated
    if as_json:
        summary = {
            "classes": examples.classes,
            "images": used,
            "cross_validation": figures,
        }
        return print(json.dumps(summary | {"no_cell": list(map(str, examples.left_out))}))
    print(f"Model: {out}, from {used} images of {', '.join(examples.classes)}.")
    if examples.left_out:
        print(f"No cell shows in {len(examples.left_out)} more, such as {examples.left_out[0]}.")
    if not figures:
        return print("Not cross-validated: that needs --folds, and two cases of each class.")
    by = "patient" if figures["by_case"] else "image, which flatters it if a patient gave several"
    print(f"{figures['folds']}-fold cross-validation by {by}:")
    for name, value in (figures | figures["recall"]).items():
        if isinstance(value, float):
            print(f"  {name.replace('_', ' '):24} {value:.1%}")
    return None


def train_outliner(
    folder: Pictures,
    out: Annotated[Path, Option(help="The ONNX file to write.")],
    steps: Annotated[int, Option(min=10, max=10**6, help="Batches of 64 crops.")] = 4500,
    seed: Annotated[int, Option(min=0, max=10**9)] = 0,
) -> None:
    """Rebuild the segmentation network. The images need no masks."""
    with train_extra():
        from smearscope.analysis.training.cells.outliner import fit_outliner
    from smearscope.analysis.cells.cell import Cell
    from smearscope.analysis.images import read_rgb
    from smearscope.atomic_files import write_whole

    refuse_image_name(out, "model")
    real = [read_rgb(file, colour_needed=True) for file in _Images(folder).files]
    generated = [cell for _, cell in _generated(min(steps, 3500), seed, Cell)]
    with ProgressBars() as shown:
        write_whole(out, fit_outliner(generated, real, steps, seed, shown.progress))


def _generated(count: int, seed: int, make: Callable[..., "Cell"]) -> Iterator[tuple[str, "Cell"]]:
    from smearscope.analysis.cells.colour import white_of
    from smearscope.scope.simulation import GENERATED_UM_PER_PX, generated_cells

    for each in generated_cells(count, seed):
        yield each.name, make(each.pixels, each.mask, white_of(each.pixels), GENERATED_UM_PER_PX)


class _Images:
    """The images in a folder. One that cannot be read is named, and does not stop the others."""

    def __init__(self, folder: Path, out: Path | None = None) -> None:
        from smearscope.analysis.images import gather

        self.root, self._broken = folder if folder.is_dir() else folder.parent, 0
        self.files = gather([folder])
        if out and out.resolve().is_relative_to(self.root.resolve()):  # an earlier run's masks
            self.files = [
                each for each in self.files if not each.resolve().is_relative_to(out.resolve())
            ]

    def name(self, file: Path) -> Path:
        return file.relative_to(self.root)

    def map(self, step: str, job: Callable[[Path], Outcome]) -> Iterator[tuple[Path, Outcome]]:
        from smearscope.analysis.workers import open_workers

        def attempt(file: Path) -> Outcome | InputError:
            try:
                return job(file)
            except InputError as error:
                return error

        with open_workers() as workers, ProgressBars() as shown:
            for done, outcome in enumerate(workers.map(attempt, self.files)):
                shown.progress(step, done + 1, len(self.files))
                if isinstance(outcome, InputError):
                    print_error(str(outcome))
                    self._broken += 1
                else:
                    yield self.files[done], outcome

    def finish(self, what: str) -> None:
        print(len(self.files) - self._broken, what)
        raise typer.Exit(2 if self._broken else 0)
