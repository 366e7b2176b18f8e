"""Plans for people: text, HTML pages, notebook output and traces."""
