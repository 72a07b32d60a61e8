apiVersion: v2
name: shop
description: A shop with two claims, to show what a change of storage class does to an upgrade
version: 1.0.0
