# The new image must get through, whatever becomes of the claims.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  namespace: shop
spec:
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
    spec:
      containers:
        - name: shop
          image: example.com/shop:2.0
          volumeMounts:
            - {name: orders, mountPath: /var/lib/orders}
            - {name: uploads, mountPath: /var/lib/uploads}
      volumes:
        - {name: orders, persistentVolumeClaim: {claimName: orders}}
        - {name: uploads, persistentVolumeClaim: {claimName: uploads}}
