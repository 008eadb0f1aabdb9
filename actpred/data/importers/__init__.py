"""Other programs' recordings as episodes. An importer is one module here and one line in `convert.FORMATS`."""
