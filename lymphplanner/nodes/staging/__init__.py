"""The nodal staging score: the negative predictive value of a dissection with n negative nodes."""
