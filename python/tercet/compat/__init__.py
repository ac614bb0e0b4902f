"""tercet under its peers' signatures. Import one of `scipy`, `sklearn`, `torch` or `matlab`."""
