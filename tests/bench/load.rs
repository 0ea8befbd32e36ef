//! Load generators. They share the cores with what they measure, so requests are made ahead and answers barely read.

use std::{cell::Cell, collections::VecDeque};

use futures_util::future::join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

/// The bytes of an HTTP request.
pub struct Request(Vec<u8>);

impl Request {
    pub fn get(path: &str) -> Self {
        Self(format!("GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n").into())
    }

    pub fn post(path: &str, body: &str) -> Self {
        Self(format!("POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {}\r\n\r\n{body}", body.len()).into())
    }
}

pub struct Connection {
    socket: TcpStream,
    received: Vec<u8>,
}

impl Connection {
    pub async fn open(port: u16) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Self { socket, received: Vec::with_capacity(1 << 16) }
    }

    /// The status, and the body as it came.
    pub async fn try_send(&mut self, request: &Request) -> (u16, &[u8]) {
        self.socket.write_all(&request.0).await.unwrap();
        self.received.clear();
        loop {
            assert!(self.socket.read_buf(&mut self.received).await.unwrap() > 0, "the server hung up");
            let mut headers = [httparse::EMPTY_HEADER; 24];
            let mut head = httparse::Response::new(&mut headers);
            let httparse::Status::Complete(start) = head.parse(&self.received).unwrap() else { continue };
            let header = |name: &str| head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
            let length = header("content-length").map_or(0, |it| str::from_utf8(it.value).unwrap().parse().unwrap());
            let is_whole = match header("transfer-encoding") {
                Some(_) => self.received.ends_with(b"\r\n0\r\n\r\n"),
                None => self.received.len() >= start + length,
            };
            if is_whole {
                let status = head.code.unwrap();
                return (status, &self.received[start..]);
            }
        }
    }

    /// The body of an answer that must be a success.
    pub async fn send(&mut self, request: &Request) -> &[u8] {
        let (status, body) = self.try_send(request).await;
        assert!(status < 300, "{status}: {}", String::from_utf8_lossy(body));
        body
    }
}

/// Each connection sends the next request when it has its answer.
pub async fn send_all(port: u16, requests: &[Request], connections: usize) {
    let next = Cell::new(0);
    join_all((0..connections).map(async |_| {
        let mut connection = Connection::open(port).await;
        while let Some(request) = requests.get(next.replace(next.get() + 1)) {
            connection.send(request).await;
        }
    }))
    .await;
}

/// Publishes on JetStream with `window` messages under way, and waits for every acknowledgement.
pub async fn publish_all(client: async_nats::Client, subject: &'static str, messages: Vec<String>, window: usize) {
    let (jetstream, mut acks) = (async_nats::jetstream::new(client), VecDeque::new());
    for message in messages {
        acks.push_back(jetstream.publish(async_nats::Subject::from_static(subject), message.into()).await.unwrap());
        if acks.len() >= window {
            acks.pop_front().unwrap().await.unwrap();
        }
    }
    for ack in acks {
        ack.await.unwrap();
    }
}
