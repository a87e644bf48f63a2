"""Keys, the signatures of checks bundles, and how strictly a job asks for them."""
