"""Individual lymph nodes and neck dissections: measurement, radiomics and the staging score."""
