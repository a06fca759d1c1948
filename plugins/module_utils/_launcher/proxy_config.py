"""The configuration of an on-demand model's nginx. Hosts have no Jinja2, and only the launcher knows the socket."""

from __future__ import annotations

HEADER_SECONDS = 5  # for a client to send all its headers
CONFIG = """\
daemon off;
%(user)s
pid nginx.pid;
error_log stderr error;

events {
    worker_connections 8192;
}

http {
    server_tokens off;
    default_type "";
    log_format ended $connection;
    access_log /dev/stdout ended;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    client_max_body_size 0;
    keepalive_timeout 0;  # a kept connection would be cut when the model leaves
    client_header_timeout %(header_seconds)ds;
    proxy_http_version 1.1;
    proxy_buffering off;
    proxy_request_buffering off;
    proxy_read_timeout 1d;
    proxy_send_timeout 1d;

    map $http_upgrade $connection_header {
        "" close;
        default upgrade;
    }

    map $own_status $own_refusal {
        503 $own_body;
    }

    upstream gate {
        server unix:%(gate)s;
    }

    server {
        listen %(listen)s backlog=4096;
        %(tls)s
        location / {
            auth_request /.gate;
            auth_request_set $own_status $upstream_http_x_status;
            auth_request_set $own_type $upstream_http_x_type;
            auth_request_set $own_body $upstream_http_x_body;
            auth_request_set $own_retry_after $upstream_http_x_retry_after;
            error_page 403 = @own_reply;
            error_page 500 502 504 = @request_failed;
            proxy_set_header Host $http_host;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection $connection_header;
            proxy_set_header X-Forwarded-For $remote_addr;
            proxy_pass %(engine)s;
        }
        location = /.gate {
            internal;
            proxy_buffer_size 64k;
            proxy_buffers 4 64k;
            proxy_pass_request_body off;
            proxy_pass_request_headers off;
            proxy_set_header Content-Length "";
            proxy_set_header X-Connection $connection;
            proxy_set_header X-Method $request_method;
            proxy_set_header X-Path $request_uri;
            proxy_set_header Authorization $http_authorization;
            proxy_set_header X-Api-Key $http_x_api_key;
            proxy_pass http://gate;
        }
        location @own_reply {
            add_header Content-Type $own_type always;
            add_header Retry-After $own_retry_after always;
            add_header Access-Control-Allow-Origin * always;
            add_header Access-Control-Allow-Methods $http_access_control_request_method always;
            add_header Access-Control-Allow-Headers $http_access_control_request_headers always;
            if ($own_status = 200) { return 200 $own_body; }
            if ($own_status = 401) { return 401 $own_body; }
            add_header X-Gpulab-Refusal $own_refusal always;  # tells a gateway that no engine has seen the request
            return 503 $own_body;
        }
        location @request_failed {
            default_type application/json;
            return 502 '{"error": {"message": "The model stopped or failed during this request.", \
"type": "server_error", "code": "request_failed"}}';
        }
    }
}
"""
TLS = "ssl_certificate %(certificate)s; ssl_certificate_key %(key)s;"
