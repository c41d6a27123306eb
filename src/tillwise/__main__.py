"""`python -m tillwise`."""

from tillwise.cli import main

raise SystemExit(main())
