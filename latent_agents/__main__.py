"""``python -m latent_agents`` is the ``latent-agents`` command."""

import sys

from latent_agents.cli import main

sys.exit(main())
