"""What is made of each decoded picture: measures, images and a plugin's columns."""
