---
# Source: shop/templates/settings.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: app-shop
data:
  greeting: "Welcome to shop 2.0.0, {{ customer }}"
---
# Source: shop/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: app-shop
spec:
  selector: {app.kubernetes.io/name: shop, app.kubernetes.io/instance: app}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
# Source: shop/templates/statefulset.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: app-shop
spec:
  serviceName: app-shop
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: shop, app.kubernetes.io/instance: app}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shop, app.kubernetes.io/instance: app}
    spec:
      containers:
        - name: shop
          image: example.com/shop:2.0.0
          envFrom: [{configMapRef: {name: app-shop}}]
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
