"""`python -m tilewise`."""

from tilewise.cli import main

raise SystemExit(main())
