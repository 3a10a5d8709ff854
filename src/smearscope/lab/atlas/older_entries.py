"""Give cells that an earlier release measured the embedding of this release's network."""

import cv2
from sqlalchemy import Connection, func, select, update

from smearscope.analysis.cells.cell import Cell
from smearscope.analysis.cells.classifier import shipped_classifier
from smearscope.analysis.cells.colour import white_of
from smearscope.analysis.cells.embedding import EMBEDDING_WIDTH, embedding
from smearscope.analysis.images import decode
from smearscope.lab.archive.store import Archive
from smearscope.lab.archive.tables import atlas

CELL_EMBEDDING_BYTES = 4 * EMBEDDING_WIDTH  # an older network's has another size


def new_embedding(db: Connection, entry: int) -> bytes:
    """Measure an entry's stored picture again, and return its embedding as it is stored."""
    row = db.execute(select(atlas).filter_by(id=entry)).one()
    pixels, mask = decode(row.picture), cv2.extractChannel(decode(row.outline), 0)
    features = shipped_classifier().features(Cell(pixels, mask, white_of(pixels), row.um_per_px))
    return embedding(features).astype("<f4").tobytes()


def store_new_embeddings(archive: Archive) -> None:
    """Store a new embedding for each older cell, so that no later search has to compute it."""
    older = select(atlas.c.id).filter_by(kind="cell")
    older = older.where(func.length(atlas.c.embedding) != CELL_EMBEDDING_BYTES)
    with archive.transaction() as db:
        entries = db.scalars(older).all()
    for entry in entries:
        with archive.transaction() as db:
            vector = new_embedding(db, entry)
        with archive.transaction(writing=True) as db:
            db.execute(update(atlas).filter_by(id=entry).values(embedding=vector))
