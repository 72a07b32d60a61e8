# Claims keep their storage class. Any other change to an immutable field stops the run.
apiVersion: holdfast/v1
kind: Policy
metadata:
  name: shop
spec:
  rules:
    - match:
        kind: PersistentVolumeClaim
        field: spec.storageClassName
      onChange: pin
