"""The library that every Otofleet service builds on."""
