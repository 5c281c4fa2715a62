"""`jaxst check`: tests of a machine or a pod, on random models and made-up rows."""
