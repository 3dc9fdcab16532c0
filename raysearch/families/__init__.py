"""Model families: their settings, how they fit and how they predict."""
