"""Times fusec beside its peers. bench/README.md describes the method."""
