"""Domain-independent utilities: errors, limits, validated fields and atomic writes."""
