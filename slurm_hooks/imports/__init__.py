"""Files of records and telemetry, turned into the same facts that the nodes send."""
