"""List the stored values that pages show, which cannot be found as phrases in the source."""

TERMS = (
    *("negative", "positive", "scanty", "inadequate", "differential", "WHO", "WHO/IUATLD"),
    *("complete", "failed", "cancelled", "superseded", "pruned", "re-analysis", "amending"),
    *("registered", "signed", "held", "simulated", "passed", "untested", "released", "history"),
    *("accepted", "counted", "doubtful", "rejected", "dismissed", "unclassified", "not counted"),
    *("waiting", "delivered", "refused", "unconfirmed", "abandoned", "discarded", "not delivered"),
    *("recheck disagrees", "idle", "busy", "paused", "offline", "consultation", "stored", "live"),
    *("technician", "reviewer", "administrator", "female", "male", "other", "diagnosis"),
    *("follow-up", "mucopurulent", "blood-stained", "salivary", "NTM", "contaminated"),
    *("bacillus", "bacilli", "cell", "cells", "machine", "reader", "empty", "saturated"),
    *("repeated", "blank", "blood", "under decolourised", "not ZN", "no", "birth", "collection"),
    *("neutrophil", "lymphocyte", "monocyte", "eosinophil", "basophil", "blast", "promyelocyte"),
    *("variant-lymphocyte", "plasma-cell", "smudge", "erythroblast", "platelet", "leukaemia"),
    *("{0} {1}%", "{0} confirmed", "{0} ({1} to {2}), {3} of {4}", "{0} ({1} to {2})", "none"),
    *("row {0}", "line {0}", "not read", "Field required", "{0}, number"),
    *("{0}, examined", "{0}, positive"),
    *("calibration", "disk", "archive", "model", "adapters", "devices", "light", "travel"),
    *("Stopped at slide {0}.", "also {0} {1}", "Copying scans: {0} of {1}"),
    "{0} AFB seen.",  # as release 0.3.0 stored it
)
