---
# Source: shop/templates/claims.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: orders
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: "replicated"
  resources:
    requests:
      storage: 1Gi
---
# Source: shop/templates/claims.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: uploads
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: "replicated"
  resources:
    requests:
      storage: 10Gi
---
# Source: shop/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector:
    app: shop
  ports:
    - port: 80
---
# Source: shop/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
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
          image: "example.com/shop:2.0"
          volumeMounts:
            - {name: orders, mountPath: /var/lib/orders}
            - {name: uploads, mountPath: /var/lib/uploads}
      volumes:
        - {name: orders, persistentVolumeClaim: {claimName: orders}}
        - {name: uploads, persistentVolumeClaim: {claimName: uploads}}
