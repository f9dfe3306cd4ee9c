# The hub as a Nomad job, from the image that the Containerfile beside this makes:
#
#   nomad job run -var image=IMAGE -var advertise=hub.example:4700 hub.nomad.hcl
#   nomad alloc exec -job nomadpaas-hub cat /var/lib/nomadpaas-hub/admin.key
#
# It needs a host volume named nomadpaas-hub that the user 470 owns. The API is served in plain
# text on the node's address, so keep that port private, and put a proxy with TLS in front of it.

variable "image" {
  type = string
}

variable "advertise" {
  description = "The HOST:PORT at which agents reach port 4700 of the volume's node, over UDP"
  type        = string
}

job "nomadpaas-hub" {
  group "hub" {
    network {
      mode = "bridge"

      port "api" {
        to = 4701
      }

      port "agents" {
        static = 4700
        to     = 4700
      }
    }

    volume "state" {
      type   = "host"
      source = "nomadpaas-hub"
    }

    service {
      name = "nomadpaas-hub"
      port = "api"

      check {
        type     = "http"
        path     = "/readyz"
        interval = "5s"
        timeout  = "2s"
      }
    }

    restart {
      mode = "delay"
    }

    task "hub" {
      driver = "docker"

      config {
        image           = var.image
        readonly_rootfs = true
        cap_drop        = ["all"]

        args = [
          "serve",
          "--data-dir=/var/lib/nomadpaas-hub",
          "--listen=0.0.0.0:4701",
          "--allow-plain-http",
          "--quic-listen=0.0.0.0:4700",
          "--advertise=${var.advertise}",
        ]
      }

      volume_mount {
        volume      = "state"
        destination = "/var/lib/nomadpaas-hub"
      }

      kill_timeout = "20s"

      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
