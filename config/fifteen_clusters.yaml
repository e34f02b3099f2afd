# The paper's second look at its cohort, with 15 clusters in place of 4. Lay it over your own config:
#   blockmiss run analysis --configfile blockmiss.yaml config/fifteen_clusters.yaml
# Alone, it cuts the stand-in, which has only four planted clusters.
name: fifteen_clusters
clusters: 15
