"""From any array to checked samples on one device. Every error about input is worded here."""
