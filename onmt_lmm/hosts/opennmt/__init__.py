"""The plugin for OpenNMT-py 3.5.1. Importing this package registers it."""

import onmt  # noqa: F401  It is loaded whole before any module that changes it.

from onmt_lmm.hosts.opennmt import patches
from onmt_lmm.hosts.opennmt.model.decoders import HierarchicalDecoder, LMMDecoder, StackedGRUDecoder

__all__ = ["HierarchicalDecoder", "LMMDecoder", "StackedGRUDecoder"]

patches.apply()
