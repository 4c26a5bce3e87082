"""The networks and their loss, in plain torch. Equation numbers are those of the LMM paper."""
