"""The seam between services: in-process queues or Kafka, behind one interface."""
