"""The fitting-cluster recommender service."""
