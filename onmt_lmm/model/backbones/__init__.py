"""The word-level networks. Each is one file that implements `base.Backbone`."""
