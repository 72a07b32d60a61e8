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
          image: {{ .Values.image | quote }}
          volumeMounts:
            - {name: orders, mountPath: /var/lib/orders}
            - {name: uploads, mountPath: /var/lib/uploads}
      volumes:
        - {name: orders, persistentVolumeClaim: {claimName: orders}}
        - {name: uploads, persistentVolumeClaim: {claimName: uploads}}
