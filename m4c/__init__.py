"""The checkout under its import name. The links beside this file let editors and type checkers find it too."""
