# UNTESTED: this module has never been run against AWS. Read it, and try it in a spare account first.
apiVersion: nomadpaas/v1
kind: ResourceClass
metadata:
  name: s3-bucket
spec:
  description: A private S3 bucket, and a key that can use only that
  parameters:
    region: {type: string, enum: [us-east-1, eu-west-1], default: us-east-1, immutable: true}
    versioned: {type: boolean, default: false}
  opentofu:
    credentials: aws
    files:
      main.tf: |
        terraform {
          required_providers {
            aws = { source = "hashicorp/aws", version = "~> 6.0" }
          }
        }

        variable "region" { type = string }
        variable "versioned" { type = bool }
        variable "claim" { type = object({ tenant = string, env = string, name = string }) }

        provider "aws" {
          region = var.region
          default_tags { tags = var.claim }
        }

        resource "aws_s3_bucket" "this" {
          bucket_prefix = "${var.claim.tenant}-"
          # With `deletionPolicy: Delete`, the objects go with the bucket.
          force_destroy = true
        }

        resource "aws_s3_bucket_versioning" "this" {
          bucket = aws_s3_bucket.this.id
          versioning_configuration { status = var.versioned ? "Enabled" : "Suspended" }
        }

        resource "aws_iam_user" "this" { name = aws_s3_bucket.this.id }
        resource "aws_iam_access_key" "this" { user = aws_iam_user.this.name }

        resource "aws_iam_user_policy" "this" {
          user = aws_iam_user.this.name
          policy = jsonencode({
            Version = "2012-10-17"
            Statement = [{
              Effect   = "Allow"
              Action   = ["s3:ListBucket", "s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
              Resource = [aws_s3_bucket.this.arn, "${aws_s3_bucket.this.arn}/*"]
            }]
          })
        }

        output "bucket" { value = aws_s3_bucket.this.id }
        output "region" { value = var.region }
        output "access_key_id" { value = aws_iam_access_key.this.id }
        output "secret_access_key" {
          value     = aws_iam_access_key.this.secret
          sensitive = true
        }
