"""The word-level networks. `AttentionalGRU` and `Transformer` implement `base.Backbone`."""
