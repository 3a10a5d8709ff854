"""The scan loop. It knows devices through the facade, and assays through `Assay`."""
