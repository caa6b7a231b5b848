//! A bare connection, for what a well-behaved client would never send.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::Value;

use super::{KEY, Reply};

pub struct Raw<S = TcpStream>(BufReader<S>);

/// A socket that gives up after a minute.
pub fn socket(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_nodelay(true).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.set_write_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
}

impl Raw {
    pub fn connect(address: SocketAddr) -> Self {
        Self::over(socket(address))
    }

    pub fn stop_writing(&mut self) -> &mut Self {
        self.stream().shutdown(Shutdown::Write).unwrap();
        self
    }

    /// Ends the connection with a reset.
    pub fn reset(mut self) {
        socket2::SockRef::from(&*self.stream()).set_linger(Some(Duration::ZERO)).unwrap();
    }

    /// Sends an import to a server that may die. Returns the results that came, and whether all did.
    pub fn import_upserts(address: SocketAddr, collection: &str, lines: &str) -> (Vec<Value>, bool) {
        let head = format!("X-TYPESENSE-API-KEY: {KEY}\r\nContent-Length: {}", lines.len());
        let request = format!(
            "POST /collections/{collection}/documents/import?action=upsert HTTP/1.1\r\n{head}\r\n\r\n{lines}"
        );
        let mut body = Vec::new();
        let reply = TcpStream::connect(address).ok().and_then(|mut stream| {
            stream.write_all(request.as_bytes()).ok();
            Self(BufReader::new(stream)).read_reply(&mut body)
        });
        (
            serde_json::Deserializer::from_slice(&body).into_iter().map_while(Result::ok).collect(),
            reply.is_some(),
        )
    }
}

impl<S: Read + Write> Raw<S> {
    pub fn over(stream: S) -> Self {
        Self(BufReader::new(stream))
    }

    pub fn stream(&mut self) -> &mut S {
        self.0.get_mut()
    }

    #[track_caller]
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    /// Writes a request's line, the key, and more headers.
    #[track_caller]
    pub fn head(&mut self, method_and_target: &str, headers: &[&str]) -> &mut Self {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        self.write(format!(
            "{method_and_target} HTTP/1.1\r\nHost: test\r\nX-TYPESENSE-API-KEY: {KEY}\r\n{headers}\r\n"
        ))
    }

    #[track_caller]
    pub fn chunk(&mut self, bytes: &[u8]) -> &mut Self {
        self.write([format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }

    /// Writes a whole request with a body of known length.
    #[track_caller]
    pub fn send(&mut self, method_and_target: &str, headers: &[&str], body: impl AsRef<[u8]>) -> &mut Self {
        let length = format!("Content-Length: {}", body.as_ref().len());
        self.head(method_and_target, &[headers, &[&length]].concat()).write(body)
    }

    /// Whether the server has closed the connection with nothing more to say.
    pub fn is_closed(&mut self) -> bool {
        self.0.fill_buf().unwrap().is_empty()
    }

    fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        line.strip_suffix("\r\n").map(str::to_owned)
    }

    fn take(&mut self, count: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).ok().map(|()| bytes)
    }

    /// The next reply, unless the connection ends before it does.
    pub fn try_reply(&mut self) -> Option<Reply> {
        let mut body = Vec::new();
        let reply = self.read_reply(&mut body)?;
        Some(Reply { body: String::from_utf8(body).unwrap(), ..reply })
    }

    /// A reply's status and headers. A repeated header's values are joined.
    pub fn reply_head(&mut self) -> Option<Reply> {
        let status = self.line()?.split(' ').nth(1)?.parse().ok()?;
        let mut headers = HashMap::<String, String>::new();
        while let Some((name, value)) = self.line()?.split_once(": ") {
            headers
                .entry(name.into())
                .and_modify(|all| *all += &format!(", {value}"))
                .or_insert(value.into());
        }
        Some(Reply { status, headers, body: String::new() })
    }

    /// The next chunk of a reply. The last is empty.
    pub fn reply_chunk(&mut self) -> Option<Vec<u8>> {
        let length = usize::from_str_radix(&self.line()?, 16).unwrap();
        let chunk = self.take(length)?;
        self.line().map(|_| chunk)
    }

    /// Returns the head, and leaves in `body` as much of it as came.
    pub fn read_reply(&mut self, body: &mut Vec<u8>) -> Option<Reply> {
        let head = self.reply_head()?;
        *body = self.take(head.headers.get("content-length").map_or(0, |length| length.parse().unwrap()))?;
        let mut is_chunked = head.headers.contains_key("transfer-encoding");
        while is_chunked {
            let chunk = self.reply_chunk()?;
            is_chunked = !chunk.is_empty();
            body.extend(chunk);
        }
        Some(head)
    }

    #[track_caller]
    pub fn reply(&mut self) -> Reply {
        self.try_reply().expect("a whole reply")
    }
}
