"""Models behind LibreTranslate's API, and the page that shows their words."""
