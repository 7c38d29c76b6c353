"""Everything stored: chains, keys, usage and a cache, written once on one store protocol."""
