"""Results as people read them: sections, as text or as HTML; tables and their files; the style of figures."""
