//! A server on loopback that stands in for a service.

use std::io::{BufRead, BufReader, Read, Write};

/// Gives its address. `answer` is given each request's head and body, and gives a status and a body.
pub fn stand_in(mut answer: impl FnMut(&str, &[u8]) -> (u16, &'static str) + Send + 'static) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for connection in listener.incoming() {
            let mut connection = BufReader::new(connection.unwrap());
            let mut head = String::new();
            while connection.read_line(&mut head).unwrap() > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            connection.read_exact(&mut body).unwrap();
            let (status, text) = answer(&head, &body);
            let length = text.len();
            write!(
                connection.get_mut(),
                "HTTP/1.1 {status} X\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{text}"
            )
            .unwrap();
        }
    });
    url
}
