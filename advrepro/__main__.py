"""`python -m advrepro` is the `advrepro` command."""

from advrepro.cli import main

raise SystemExit(main())
