image: example.com/shop:1.0
# The class of both claims. Without one, the cluster's default is used.
storageClass: ""
