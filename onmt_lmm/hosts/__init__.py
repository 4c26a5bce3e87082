"""The toolkits that the package plugs into."""
