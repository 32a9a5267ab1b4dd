"""The MLatticeABC paper, reproduced. The product's model uses nothing from here."""
