"""Find the approved entries that are most like a query, leaving out those of its own case."""

import base64
import threading
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, select

from smearscope.analysis.cells.methods import Similarity
from smearscope.analysis.cells.retrieval import Index, nearest
from smearscope.errors import InputError
from smearscope.frozen import Frozen
from smearscope.lab.archive.tables import atlas, cases
from smearscope.lab.atlas import samples
from smearscope.lab.atlas.entries import SHOWN
from smearscope.lab.atlas.older_entries import CELL_EMBEDDING_BYTES, new_embedding
from smearscope.lab.quality import rechecks
from smearscope.lab.session import Transaction
from smearscope.text import identifier_key, search_key

MATCHES = 8
_SAME_PICTURE = 0.03  # between embeddings


class SimilarObjects(Frozen):
    """The answer to a search of the atlas."""

    query: str  # a JPEG in base64, with the outline that an entry would get
    matches: list[dict[str, Any]]  # nearest first
    likeliest: str | None  # by the matches' vote
    likeliest_diagnosis: str | None


class AtlasIndex:
    """The vectors of one kind of entry, kept in memory so that a search is quick."""

    def __init__(self, kind: samples.Kind) -> None:
        self._kind, self._serial, self._lock = kind, 0, threading.Lock()
        self._indexes: dict[Similarity, Index] = {}
        self._ids, self._cases = (
            np.empty(0, int),
            np.empty(0, int),
        )  # a withdrawn entry's case is -1
        self._case_numbers: dict[str, int] = {}

    def search(
        self, db: Connection, sample: samples.Sample, by: Similarity, own_cases: Collection[str]
    ) -> dict[int, float]:
        """Return the distances of the nearest entries, by their IDs.

        If the query's picture is in the atlas, the case that it belongs to is left out too.
        """
        with self._lock:
            self._load_changes(db)
            if not self._indexes:
                return {}
            distances = self._indexes["embedding"].distances(sample.embedding)
            barred = [
                -1,
                *(self._case_numbers.get(key, -1) for key in own_cases),
                *self._cases[distances < _SAME_PICTURE],
            ]
            if sample.signature is not None and by == "pathminer":
                distances = self._indexes[by].distances(sample.signature)
            best = nearest(distances, ~np.isin(self._cases, barred), MATCHES)
            return dict(zip(self._ids[best].tolist(), distances[best].tolist(), strict=True))

    def _load_changes(self, db: Connection) -> None:
        columns = (
            atlas.c[name]
            for name in ("id", "serial", "state", "case_name", "embedding", "signature")
        )
        # Asked for the kind too, a database may choose that index and read every entry.
        rows = db.execute(select(*columns, atlas.c.kind).where(atlas.c.serial > self._serial)).all()
        self._serial = max((row.serial for row in rows), default=self._serial)
        if new := [row for row in rows if (row.kind, row.state) == (self._kind, "approved")]:
            for by, blobs in (
                ("embedding", [self._embedding(db, r) for r in new]),
                ("pathminer", [r.signature for r in new]),
            ):
                if blobs[0]:
                    vectors = np.frombuffer(b"".join(blobs), "<f4").reshape(len(new), -1)
                    empty = (
                        Index([(vectors.shape[1], 1)])
                        if by == "embedding"
                        else Index.of_signatures()
                    )
                    self._indexes.setdefault(by, empty).add(vectors)  # type: ignore[arg-type]
            numbers = self._case_numbers
            self._cases = np.r_[
                self._cases,
                [numbers.setdefault(identifier_key(r.case_name), len(numbers)) for r in new],
            ]
            self._ids = np.r_[self._ids, [row.id for row in new]]
        if withdrawn := [row.id for row in rows if row.state == "withdrawn"]:
            self._cases[np.isin(self._ids, withdrawn)] = -1

    def _embedding(self, db: Connection, row: Row) -> bytes:
        is_older = self._kind == "cell" and len(row.embedding) != CELL_EMBEDDING_BYTES
        return new_embedding(db, row.id) if is_older else row.embedding


def similar(
    tx: Transaction,
    index: AtlasIndex,
    sample: samples.Sample,
    by: Similarity,
    slide_id: str,
    patient_id: str,
) -> SimilarObjects:
    """Search the atlas, leaving out entries from the same slide or the same patient."""
    if by == "pathminer" and sample.signature is None:
        raise InputError("PathMiner's distance is for cells.")
    own = {
        identifier_key(slide_id),
        *_slides_of(tx, identifier_key(patient_id)),
        *rechecks.hidden_from(tx),
    }
    distances = index.search(tx.db, sample, by, own)
    rows = tx.db.execute(select(*SHOWN).where(atlas.c.id.in_(distances))).mappings()
    matches = sorted(
        ({**row, "distance": round(distances[row["id"]], 4)} for row in rows),
        key=lambda m: m["distance"],
    )

    query = base64.b64encode(samples.with_outline(sample.picture, sample.outline)).decode()
    return SimilarObjects(
        query=query,
        matches=matches,
        likeliest=vote(matches, "label"),
        likeliest_diagnosis=vote(matches, "diagnosis"),
    )


def vote(matches: list[dict[str, Any]], key: str) -> str | None:
    """Return the value that the matches favour, each weighing by its inverse square distance."""
    weights: defaultdict[str, float] = defaultdict(float)
    for match in matches:
        if match[key]:
            weights[match[key]] += max(match["distance"], _SAME_PICTURE) ** -2
    return max(weights, key=weights.__getitem__, default=None)


def _slides_of(tx: Transaction, patient_key: str) -> set[str]:
    """Return a patient's slide IDs and own ID, under which cells may have been proposed."""
    if not patient_key:
        return set()
    query = select(cases.c.slide_key, cases.c.specimen).where(
        cases.c.search.contains(search_key(patient_key), autoescape=True)
    )
    rows = tx.db.execute(query)
    return {
        patient_key,
        *(key for key, who in rows if identifier_key(who.get("patient_id", "")) == patient_key),
    }
