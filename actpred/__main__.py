"""`python -m actpred`."""

from actpred.cli.main import main

raise SystemExit(main())
