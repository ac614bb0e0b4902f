"""tercet under its peers' signatures. Each module is named after its peer."""
