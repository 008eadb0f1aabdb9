from actpred.cli import main

raise SystemExit(main())
