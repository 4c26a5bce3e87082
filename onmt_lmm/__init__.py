"""The Latent Morphology Model as a plugin for OpenNMT-py.

Every Python start imports this file, through `onmt_lmm.pth`, so it imports nothing.
"""

__all__ = ["register"]


def register() -> None:
    """Add the plugin to OpenNMT-py in this process.

    An ordinary install does this by itself. Call it, before importing anything from `onmt`,
    where Python runs no `.pth` file: after `pip install --target`, or from `PYTHONPATH`.
    """
    import onmt_lmm.hosts.opennmt  # noqa: F401
