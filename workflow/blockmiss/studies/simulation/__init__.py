"""The paper's simulation study, and the tables of its analysis stage."""
